"""Commands that set up a federation: each member's key, and the file that lists them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vfefl.errors import StorageError

if TYPE_CHECKING:
    from vfefl.protocol.federation import Federation
    from vfefl.protocol.identity import Member

_MEMBER_FILE = "member.json"
_MAX_MEMBER_FILE_SIZE = 4096

app = typer.Typer(help="Build and check the federation file.", no_args_is_help=True)


def keygen(
    member_id: Annotated[str, typer.Argument(metavar="ID", help="The member's public name.")],
    out: Annotated[Path | None, typer.Option(help="The key folder.", show_default="./ID")] = None,
) -> None:
    """Make a member's identity. An existing one is never overwritten."""
    import msgspec

    from vfefl.protocol.identity import Identity
    from vfefl.storage import write_atomically

    identity = Identity.generate(member_id)
    folder = out or Path(member_id)
    public = folder / _MEMBER_FILE
    if public.exists():
        raise StorageError(f"{public} already exists and was left as it is")
    identity.save(folder)
    write_atomically(public, msgspec.json.encode(identity.member) + b"\n", mode=0o644)
    typer.echo(f"{identity.id}  {identity.member.key}")
    typer.echo(f"Send {public} to whoever builds the federation file. Keep the rest secret.")


@app.command()
def create(
    members: Annotated[list[Path], typer.Argument(help=f"Each member's {_MEMBER_FILE}.")],
    name: Annotated[str, typer.Option(help="The federation's name.")] = "federation",
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("federation.json"),
    clients_per_round: Annotated[
        int | None, typer.Option(help="How many members train in a round.", show_default="all")
    ] = None,
    holder: Annotated[
        list[str] | None,
        typer.Option(help="A member that holds key shares. Repeat it; needed above 32 members."),
    ] = None,
    quorum: Annotated[
        int | None,
        typer.Option(help="Holders needed to open a sum.", show_default="over two thirds"),
    ] = None,
    crowd: Annotated[
        int | None,
        typer.Option(
            help="The fewest updates in a sum.", show_default="a third of a round, at least 3"
        ),
    ] = None,
) -> None:
    """Build the federation file from the members' public keys."""
    from vfefl.protocol.federation import Federation

    federation = Federation.create(
        name,
        sorted(map(_read_member, members), key=lambda member: member.id),
        holders=sorted(holder) if holder else None,
        quorum=quorum,
        crowd=crowd,
        clients_per_round=clients_per_round,
    )
    federation.save(out)
    _describe(federation)


@app.command()
def show(
    file: Annotated[Path, typer.Argument(help="The federation file.")] = Path("federation.json"),
    keys: Annotated[
        Path | None, typer.Option(help="Your key folder: fail unless the file lists its key.")
    ] = None,
) -> None:
    """Check a federation file, and print its members and fingerprint."""
    from vfefl.protocol.federation import Federation
    from vfefl.protocol.identity import Identity

    federation = Federation.load(file)
    _describe(federation)
    if keys is not None:
        member = Identity.load(keys).member
        if member not in federation.members:
            raise StorageError(f"{file} does not list {member.id} with the key in {keys}")
        typer.echo(f"It lists {member.id} with the key in {keys}.")


def _read_member(path: Path) -> Member:
    import msgspec

    from vfefl.protocol.identity import Member

    try:
        with (path / _MEMBER_FILE if path.is_dir() else path).open("rb") as file:
            text = file.read(_MAX_MEMBER_FILE_SIZE).decode("utf-8-sig")
        return msgspec.json.decode(text, type=Member)
    except OSError as error:
        raise StorageError(f"cannot read {error.filename}: {error.strerror}") from error
    except msgspec.DecodeError, UnicodeError:
        raise StorageError(f"{path} is not a {_MEMBER_FILE} from `vfefl keygen`") from None


def _describe(federation: Federation) -> None:
    width = max(map(len, federation.ids))
    typer.echo(f"name         {federation.name}")
    typer.echo(f"members      {len(federation.members)}")
    for member in federation.members:
        role = "  holder" if member.id in federation.holders else ""
        typer.echo(f"  {member.id:{width}}  {member.key}{role}")
    typer.echo(f"quorum       {federation.quorum} of {len(federation.holders)} holders")
    typer.echo(f"crowd        {federation.crowd}")
    typer.echo(f"fingerprint  {federation.fingerprint}")
