"""The `tcgen` command, which turns what its subcommands raise and warn of into plain messages."""

import re
import warnings
from typing import Any

import click

from tcgen.cli.cache import cache
from tcgen.cli.files import convert, info
from tcgen.cli.generate import explain, generate
from tcgen.cli.run import run
from tcgen.errors import Error


class _Program(click.Group):
    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        """As in TACO, an expression may come first: it is run if it has inputs, and printed as C if not."""
        if words and "=" in words[0] and not words[0].startswith("-"):
            words = ["run" if any(word.startswith(("-i", "--input")) for word in words) else "generate", *words]
        return super().parse_args(context, words)

    def invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(context)
        except Error as error:
            raise click.ClickException(re.sub(r"sizes=\{'(\w+)': (\d+)\}", r"-d \1:\2", str(error))) from None
        except MemoryError as error:
            raise click.ClickException(str(error) or "there is not enough memory") from None
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has had enough
        except OSError as error:
            raise click.ClickException(str(error)) from None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


@click.group(
    cls=_Program,
    commands=[run, generate, explain, convert, info, cache],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="tcgen-compiler", prog_name="tcgen")
def main() -> None:
    """Compiles index notation over dense and sparse tensors to C.

    \b
    Examples:
      tcgen run "y(i) = A(i,j) * x(j)" -f A:csr -i A:matrix.mtx -i x:x.tns -o y:y.tns
      tcgen generate "y(i) = A(i,j) * x(j)" -f A:csr --name spmv --dir kernels --project
      tcgen explain "C(i,j) = A(i,k) * B(k,j)" -f A:csr -f B:csc -f C:csr
      tcgen info matrix.mtx
    """
