import pytest
from PIL import Image, ImageFont

from .paddlex_kit import page

pytest.register_assert_rewrite(f"{__package__}.harness")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """PaddleX's cache, with a font for its drawings, and the pages to read."""
    folder = tmp_path_factory.mktemp("paddlex")
    (folder / "font.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    Image.fromarray(page.draw()).save(folder / "page.png")
    Image.fromarray(page.draw()[::4, ::3]).save(folder / "small.png")
    return folder
