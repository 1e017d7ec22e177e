"""Tells PyInstaller where Oarlock's hook is."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
