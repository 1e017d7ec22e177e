"""Reading and unpacking other people's tar and zip files."""

from __future__ import annotations

import contextlib
import math
import os
import posixpath
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from oarlock.formats.files import FormatError
from oarlock.formats.scratch import scratch_in

FilePath = str | os.PathLike[str]

_MOST_MEMBERS = 5_000_000  # ImageNet has 1.4 million
_LONGEST_HEADER = 1 << 20
_LONGEST_CHAIN_OF_LINKS = 16
_HEADERS = (
    tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)  # fmt: skip


@contextlib.contextmanager
def refusing(failure: str) -> Iterator[None]:
    """Gives any error as the cause of that failure. Decoders document no limit to what damage may raise."""
    try:
        yield
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        raise FormatError(f"{failure}: {cause}") from None


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """`tarfile` reads a long name or an extended header into memory whole."""
        if self.type in _HEADERS and not 0 <= self.size <= _LONGEST_HEADER:
            raise FormatError(f"it has a header of {self.size} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def open_tar(path: FilePath) -> tarfile.TarFile:
    return tarfile.open(path, tarinfo=_Member, encoding="utf-8")


def members_of(archive: tarfile.TarFile, room: float = math.inf) -> Iterator[tarfile.TarInfo]:
    """By itself, `tarfile` takes a damaged header for the end, and never reaches the checksum."""
    total, last = 0, ""
    for count, member in enumerate(archive, 1):
        if member.size < 0:
            raise FormatError(f"{member.name!r} has a negative size")
        _require_room(count, total := total + member.size, room)
        last = member.name
        yield member
    file: Any = archive.fileobj
    file.seek(archive.offset)
    if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise FormatError(f"it is cut short or damaged after {last!r}")
    while file.read(1 << 20):
        pass


def _require_room(members: int, size: int, room: float) -> None:
    if members > _MOST_MEMBERS:
        raise FormatError(f"it has more than {_MOST_MEMBERS} members")
    if size > room:
        raise FormatError(f"it holds at least {size} bytes, but there is room for {room}")


def _inside(folder: Path, name: str) -> Path:
    """Names are judged as Windows would read them, since it has the more ways out of a folder."""
    if (path := PureWindowsPath(name)).anchor or ".." in path.parts:
        raise FormatError(f"{name!r} lies outside its folder")
    return folder / name


def _unpack_zip(path: Path, folder: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        _require_room(len(members), sum(x.file_size for x in members), shutil.disk_usage(folder).free)
        for member in members:
            _inside(folder, member.filename)
        archive.extractall(folder)
        return archive.namelist()


def _unpack_tar(path: Path, folder: Path) -> list[str]:
    """A symbolic link becomes a hard one, which cannot lead a later write out of the folder."""
    with open_tar(path) as archive:
        members = list(members_of(archive, shutil.disk_usage(folder).free))
        links = {}
        for member in members:
            target = _inside(folder, member.name)
            (target if member.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
            if member.issym() or member.islnk():
                links[posixpath.normpath(member.name)] = member
            elif member.isfile():
                with open(target, "wb") as file:
                    shutil.copyfileobj(archive.extractfile(member), file)  # type: ignore[arg-type]
                target.chmod(target.stat().st_mode | member.mode & 0o111)
            elif not member.isdir():
                raise FormatError(f"{member.name!r} is neither a file nor a folder")
    for name, link in links.items():
        if not (source := _inside(folder, _followed(name, links))).is_file():
            raise FormatError(f"{name!r} is a link to {link.linkname!r}, which is not one of its files")
        os.link(source, folder / name)
    return [member.name for member in members]


def _followed(name: str, links: dict[str, tarfile.TarInfo]) -> str:
    for _ in range(_LONGEST_CHAIN_OF_LINKS):
        if link := links.get(name):
            base = posixpath.dirname(name) if link.issym() else ""
            name = posixpath.normpath(posixpath.join(base, link.linkname))
    return name


def _is_tar(path: FilePath) -> bool:
    with contextlib.suppress(tarfile.TarError), open_tar(path):
        return True
    return False


def is_archive(caller: str, path: FilePath) -> bool:
    with refusing(f"{caller}: cannot unpack {path}"):
        return _is_tar(path) or zipfile.is_zipfile(path)


def extract(caller: str, archive: FilePath, folder: Path | None = None) -> str:
    """Unpacks a tar or zip file into `folder`. No file is ever seen in part, and a bad archive leaves none.

    With no folder, a lone top-level entry goes beside the archive, and several go into a folder named for it.
    """
    source = Path(archive)
    with scratch_in(source.parent) as draft:
        draft.mkdir()
        with refusing(f"{caller}: cannot unpack {source}"):
            names = (_unpack_tar if _is_tar(source) else _unpack_zip)(source, draft)
        tops = {name.partition("/")[0] for name in names}  # `.` may be one
        if folder is None and len(tops) == 1:
            folder, result = source.parent, source.parent / tops.pop()
        else:
            folder = result = folder or folder_named_for(source)
        folder.mkdir(exist_ok=True)
        for entry in sorted(draft.rglob("*")):
            if entry.is_dir():
                (folder / entry.relative_to(draft)).mkdir(exist_ok=True)
            else:
                entry.replace(folder / entry.relative_to(draft))
    return str(result)


def folder_named_for(archive: Path) -> Path:
    """Its path without the last suffix."""
    return archive.with_suffix("" if archive.suffix else ".unpacked")
