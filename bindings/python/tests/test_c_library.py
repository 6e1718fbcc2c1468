"""The installed C library beside the Python package, and both beside the Rust crates."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ipc_transports as ipc
from ipc_transports import _types

ROOT = Path(__file__).parents[3]
C = ROOT / "bindings/c"
TOPICS = ROOT / "crates/ipc-transports/shm-broadcast/src"


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.mark.timeout(600)
def test_a_cmake_projects_camera_publishes_to_python(start):
    # The package is moved after it is installed, to a folder with a space in its name.
    run(C / "install", "staged", "--locked", "-p", "ipc-transports-c", "-p", "rust-peer",
        env={**os.environ, "PROFILE": "dev"})  # fmt: skip
    prefix = Path("staged").rename("my prefix").resolve()
    shutil.copytree(C / "examples/camera", "camera")
    with open("camera/CMakeLists.txt", "a") as project:
        project.write("""
            add_executable(whole camera.cpp)
            target_compile_features(whole PRIVATE cxx_std_20)
            target_link_libraries(whole PRIVATE ipc_transports::static)
            find_package(ipc_transports 0.99 CONFIG QUIET)
            if(ipc_transports_FOUND)
              message(FATAL_ERROR "a later version was found")
            endif()
        """)
    flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    run("cmake", "-S", "camera", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", flags)
    run("cmake", "--build", "build", "--parallel")

    # A program needs only the file that the soname names.
    (prefix / f"lib/libipc_transports.{'dylib' if sys.platform == 'darwin' else 'so'}").unlink()
    for program in "build/camera", "build/whole":
        camera = start(program)
        frames = run(sys.executable, "camera/viewer.py").splitlines()
        assert frames == [f"frame {n}: 1920 x 1080, from {n} to {n}" for n in range(1, 31)]
        assert camera.wait() == 0


def settings_in(*paths):
    source = "".join(path.read_text() for path in paths)
    names = re.findall(r"pub fn (\w+)\(\s*mut self\b", source)
    assert names
    return names


# `Topic::limits` takes the settings of `Limits`, which are listed themselves.
OPTIONS = settings_in(ROOT / "crates/ipc-core/src/options.rs")
LIMITS = [it for it in settings_in(TOPICS / "settings.rs", TOPICS / "topic.rs") if it != "limits"]


@pytest.mark.parametrize("name", OPTIONS + LIMITS)
def test_c_and_cpp_have_each_of_rusts_options(name):
    # One call sets both bounds of the backlog.
    name = {"backlog_bytes": "backlog"}.get(name, name)
    assert f"ipc_status ipc_options_set_{name}(" in (C / "include/ipc_transports.h").read_text()
    assert f"options &{name}(" in (C / "include/ipc_transports.hpp").read_text()


@pytest.mark.parametrize("name", OPTIONS)
def test_python_has_each_of_rusts_options(name):
    assert name in _types.Options.__annotations__
    with pytest.raises(TypeError, match=f"the options are .*{name}"):
        ipc.connect("shm_ring:none", unknown=1)
    with pytest.raises((TypeError, ConnectionRefusedError)) as caught:
        ipc.connect("shm_ring:none", **{name: None})
    assert "no option is called" not in str(caught.value)


@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.parametrize("topic", [ipc.Topic, ipc.aio.Topic])
def test_python_has_each_of_rusts_settings_for_a_topic(topic, name):
    assert name in inspect.signature(topic).parameters
