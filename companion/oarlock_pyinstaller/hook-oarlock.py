"""What PyInstaller cannot see: Oarlock is reached through `paddle`, and imports its parts by name."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

_TOOLS = ("oarlock.__main__", "oarlock.cli", "oarlock.conformance", "oarlock.testing")

hiddenimports = collect_submodules("oarlock", lambda name: not name.startswith(_TOOLS))
datas = [*collect_data_files("oarlock"), *copy_metadata("oarlock"), *copy_metadata("paddlepaddle")]
