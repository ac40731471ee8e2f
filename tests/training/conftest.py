import pytest
from matplotlib.figure import Figure


@pytest.fixture
def no_curves(monkeypatch):
    """Leave each epoch's plot empty. Rendering it takes as long as a short epoch."""
    monkeypatch.setattr(Figure, "savefig", lambda _, path, **__: path.touch())
