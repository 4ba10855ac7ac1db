import os
import sys
import venv

import pytest

import bootstrap


def test_a_half_made_environment_is_finished(tmp_path, monkeypatch):
    venv.create(tmp_path, with_pip=False, symlinks=os.name != "nt")
    monkeypatch.setattr(bootstrap, "PYTHON", tmp_path / bootstrap.PYTHON.relative_to(bootstrap.VENV))
    monkeypatch.setattr(bootstrap, "VENV", tmp_path)

    def without_ensurepip(folder, with_pip, symlinks):
        assert (folder, with_pip) == (tmp_path, True)
        sys.exit(1)

    monkeypatch.setattr(venv, "create", without_ensurepip)
    with pytest.raises(SystemExit, match="install python3-venv"):
        bootstrap.install(".")
