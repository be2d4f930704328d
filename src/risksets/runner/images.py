"""Compares PNG images by their pixels, since another build of Python compresses the same pixels to other bytes."""

import base64
from io import BytesIO

from nbformat import NotebookNode
from PIL import Image

from risksets.runner.notebooks import CellOutputs, get_outputs

PNG = "image/png"


def has_same_pixels(first: bytes, second: bytes) -> bool:
    if first == second:
        return True
    try:
        images = [Image.open(BytesIO(content), formats=["PNG"]).convert("RGBA") for content in (first, second)]
    except OSError, SyntaxError:  # Pillow raises both for a damaged file.
        return False
    return images[0].size == images[1].size and images[0].tobytes() == images[1].tobytes()


def reuse_equal_images(outputs: CellOutputs, previous_outputs: CellOutputs) -> None:
    """Give each image of `outputs` the encoding of an image of `previous_outputs` that has the same pixels."""
    previous = [data[PNG] for data in _list_image_data(previous_outputs)]
    for data in _list_image_data(outputs):
        if data[PNG] not in previous:
            content = base64.b64decode(data[PNG])
            equal = (image for image in previous if has_same_pixels(content, base64.b64decode(image)))
            data[PNG] = next(equal, data[PNG])


def list_images(notebook: NotebookNode) -> list[bytes]:
    return [base64.b64decode(data[PNG]) for data in _list_image_data(get_outputs(notebook))]


def _list_image_data(outputs: CellOutputs) -> list[dict]:
    return [output.data for cell_outputs in outputs for output in cell_outputs if PNG in output.get("data", {})]
