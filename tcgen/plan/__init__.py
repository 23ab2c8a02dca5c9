"""Makes every decision: temporaries, copies, loop orders, factoring and result writers."""
