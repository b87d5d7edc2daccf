"""The `moorage` command, with the API server told to refuse any unknown field that it writes."""

from moorage.cli import main
from moorage.kube.connection import Connection

_request = Connection.request


def _strictly(self, method, path, body=None, **options):
    if body is not None:
        options["query"] = {"fieldValidation": "Strict"}
    return _request(self, method, path, body, **options)


if __name__ == "__main__":
    Connection.request = _strictly
    main()
