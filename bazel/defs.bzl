"""The project's rules: rules_cc's with our compiler settings, and tests that run on every device."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":command_test.bzl", "command_test")

_WARNINGS = ["-Wall", "-Wextra", "-Werror"]
_CXX = ["-std=c++20", "-fvisibility-inlines-hidden"]

# Objects hold both machine code and the compiler's own form. The shipped libraries are optimised
# across files from the second; programs and tests link quickly from the first.
_PRODUCT = ["-fPIC", "-fno-semantic-interposition"] + select({
    str(Label("//bazel:sanitized")): [],
    "//conditions:default": ["-flto", "-ffat-lto-objects"],
})

# Optimising test code costs more time than it saves.
_TEST = ["-O0", "-U_FORTIFY_SOURCE"]

_LINK = ["-fno-lto", "-pthread"]

MODELS = ["mlx5", "mlx5-roce", "mlx4", "irdma-roce"]
DEVICES = ["softhca"] + MODELS + ["rxe"]

_DEVICE_TAGS = {
    # To save time, the sanitizers see one InfiniBand model and one RoCE model.
    "mlx4": ["no-sanitizer"],
    "mlx5-roce": ["no-sanitizer"],
    "rxe": ["guest", "manual"],
}

def _copts(srcs, testonly, copts):
    is_c = any([source.endswith(".c") for source in srcs])
    return _WARNINGS + ([] if is_c else _CXX) + (_TEST if testonly else _PRODUCT) + copts

def vapi_library(name, srcs = [], copts = [], testonly = False, **kwargs):
    """A cc_library of C++20, or of C if the sources are `.c` files."""
    cc_library(
        name = name,
        srcs = srcs,
        copts = _copts(srcs, testonly, copts),
        linkstatic = True,
        testonly = testonly,
        **kwargs
    )

def vapi_binary(name, srcs = [], copts = [], linkopts = [], testonly = False, **kwargs):
    """A cc_binary with the settings of vapi_library. Installed, it finds the libraries in ../lib."""
    cc_binary(
        name = name,
        srcs = srcs,
        copts = _copts(srcs, testonly, copts),
        linkopts = _LINK + ["-Wl,-rpath,$$ORIGIN/../lib"] + linkopts,
        testonly = testonly,
        **kwargs
    )

def vapi_shared_library(name, version_script, deps, linkopts = [], **kwargs):
    """A shared library whose soname is its file name and that exports what `version_script` lists.

    It finds its siblings beside itself and is never unloaded, since its threads may be running.
    """
    cc_binary(
        name = name,
        features = ["-supports_start_end_lib"],  # Only gold has it.
        linkshared = True,
        linkopts = [
            # Bazel's default linker, gold, exports parts of std::string despite the script.
            "-fuse-ld=bfd",
            "-pthread",
            "-Wl,-soname," + name.split("/")[-1],
            "-Wl,--version-script=$(location {})".format(version_script),
            "-Wl,-rpath,$$ORIGIN",
            "-Wl,-z,nodelete",
            "-Wl,-Bsymbolic-functions",
        ] + linkopts + select({
            str(Label("//bazel:sanitized")): [],
            "//conditions:default": ["-flto=auto", "-O2", "-Wl,-z,defs"],
        }),
        deps = deps + [version_script],
        **kwargs
    )

def _gtest(main):
    return ["@system//:gmock_main" if main else "@system//:gmock"]

def vapi_test(name, srcs, deps = [], copts = [], linkopts = [], main = True, size = "small", **kwargs):
    """A GoogleTest binary that runs once. With `main = False` it brings its own main()."""
    cc_test(
        name = name,
        srcs = srcs,
        copts = _copts(srcs, True, copts),
        linkopts = _LINK + linkopts,
        linkstatic = True,
        size = size,
        deps = deps + _gtest(main),
        **kwargs
    )

def _device_environment(device):
    if device == "rxe":
        return {"VAPI_DEVICE": "rxe0"}
    if device == "softhca":
        return {"VAPI_DEVICE": "softhca0"}
    return {"VAPI_DEVICE": "softhca0", "SOFTHCA_MODEL": device}

def vapi_command_test(name, command, args = [], env = {}, devices = None, tags = [], size = "small", **kwargs):
    """Runs a script or program, which passes by exiting with 0.

    Args:
      name: the test; with `devices`, a suite of the tests NAME_DEVICE.
      command: an executable file or target. It starts at the root of the runfiles.
      args: its arguments, which may use $(rootpath) of `data`.
      env: its environment, likewise.
      devices: some of DEVICES, to run once on each with TEST_DEVICE naming it. The test on "rxe"
        is left to scripts/guest.
      tags: as for any test. "no-sanitizer" and "no-tsan" keep it out of those runs.
      size: as for any test.
      **kwargs: `data` and the common attributes of tests.
    """
    common = dict(kwargs, arguments = args, command = command, size = size)
    if devices == None:
        command_test(name = name, environment = env, tags = tags, **common)
        return
    for device in devices:
        command_test(
            name = "{}_{}".format(name, device),
            environment = dict(_device_environment(device), TEST_DEVICE = device, **env),
            tags = tags + _DEVICE_TAGS.get(device, []),
            **common
        )
    on_host = ["{}_{}".format(name, device) for device in devices if device != "rxe"]
    if on_host:
        native.test_suite(name = name, tests = on_host)

def vapi_device_test(name, srcs, deps = [], copts = [], linkopts = [], main = True, devices = DEVICES, **kwargs):
    """A GoogleTest binary, NAME_bin, that runs once on each device as vapi_command_test does."""
    vapi_binary(
        name = name + "_bin",
        srcs = srcs,
        copts = copts,
        linkopts = linkopts,
        testonly = True,
        deps = deps + _gtest(main),
    )
    vapi_command_test(name = name, command = name + "_bin", devices = devices, **kwargs)
