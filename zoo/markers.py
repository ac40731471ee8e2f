"""The markers by which `predict`'s output is told from people's files."""

from pathlib import Path

JOURNAL = ".progress.jsonl"
NOTE_FILE = "README.txt"
MODEL_LABELLED = "Model-labelled"
SIGNATURE = b"Drawn by rcnn-zoo: "
HEADER_BYTES = 1024


def is_prelabel_folder(folder: Path) -> bool:
    """Tell whether `predict` wrote this folder of labels."""
    note = folder / NOTE_FILE
    return note.is_file() and note.read_bytes().startswith(MODEL_LABELLED.encode())


def is_drawing(jpeg: Path) -> bool:
    """Tell whether `predict` drew this JPEG, even if it has been edited since."""
    with jpeg.open("rb") as file:
        return SIGNATURE in file.read(HEADER_BYTES)
