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
        return super().parse_args(context, _from_taco(words) if words and words[0] not in self.commands else words)

    def invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(context)
        except Error as error:
            raise click.ClickException(_with_options(str(error), context.invoked_subcommand)) from None
        except MemoryError as error:
            raise click.ClickException(str(error) or "there is not enough memory") from None
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has had enough
        except OSError as error:
            raise click.ClickException(str(error)) from None


def _from_taco(words: list[str]) -> list[str]:
    """TACO has no commands, and takes its flags on either side: an expression is run if it has files, else printed."""
    if not any("=" in word and not word.startswith("-") for word in words):
        return words
    if any(word.startswith(("-i", "--input", "-o", "--output")) for word in words):
        return ["run", *words]
    kept = ["generate"]
    for word in words:
        if re.fullmatch(r"-(time|nthreads)(=[0-9]+)?", word):
            _show_warning(f"{word} has no effect without -i, since nothing is run")
        else:
            kept.append(word)
    return kept


def _with_options(message: str, command: str | None) -> str:
    """Python's arguments in a message, as the command spells them."""
    message = re.sub(r"sizes=\{'(\w+)': (\d+)\}", r"-d \1:\2", message)
    tensor = "TENSOR:" if command == "run" else ""
    message = re.sub(r"\b(give|as in) (kind|name|base)=(?:'([^']*)'|(\d))?", rf"\1 --\2 {tensor}\3\4", message)
    message = re.sub(r"\bgive dtype='(\w+)'", rf"give -t {tensor}\1", message)
    return re.sub(r"(--kind \S*) as one", r"\1KIND as one", message)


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
