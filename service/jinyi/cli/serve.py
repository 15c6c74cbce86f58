"""`jinyi serve`."""

from typer import Context

from jinyi.errors import InputError


def serve(context: Context) -> None:
    """Serve models over HTTP."""
    from pydantic import ValidationError

    from jinyi.settings import Settings

    try:
        settings = Settings(_cli_parse_args=context.args)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        flag, variable = name.replace("_", "-"), name.replace("-", "_").upper()
        raise InputError(f"--{flag} (JINYI_{variable}): {first['msg']}") from error

    from jinyi.http.server import run

    run(settings)
