import pytest
from live_servers import web_server
from support import mini_file

import zoo


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("zoo.media.live.RETRY_DELAYS", (0.01,) * 3)
    with web_server() as started:
        yield started


@pytest.fixture(scope="session")
def predictor():
    return zoo.Predictor(mini_file("faster"))
