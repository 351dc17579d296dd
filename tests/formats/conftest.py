import json

import pytest

from bench_ci.formats.reading import read_path
from bench_ci.util.errors import InputError


@pytest.fixture
def save(tmp_path):
    """Saves text, bytes or a JSON document, by default under a name that tells nothing of the format."""

    def save(content, name="input"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, name="input": read_path(save(content, name))


@pytest.fixture
def cases(read):
    """The cases in some content, by id."""
    return lambda *file: {result.case.id: result for results in read(*file) for result in results.cases}


@pytest.fixture
def refusal(read, tmp_path):
    def refusal(*file):
        with pytest.raises(InputError) as caught:
            read(*file)
        return str(caught.value).removeprefix(f"{tmp_path}/")

    return refusal
