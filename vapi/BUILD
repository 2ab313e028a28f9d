load("//bazel:defs.bzl", "vapi_device_test", "vapi_library")

vapi_library(
    name = "entry_points",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_test.cc"],
    ),
    # Both only lengthen the data path.
    copts = [
        "-fno-tree-slp-vectorize",
        "-fomit-frame-pointer",
    ],
    visibility = [
        "//osm_test:__subpackages__",
        "//packaging:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base",
        "//vapi/include",
        "//vapi/names",
        "//verbs_backend",
    ],
    alwayslink = True,
)

vapi_device_test(
    name = "trace_test",
    srcs = ["trace_test.cc"],
    devices = ["softhca"],
    env = {"VAPI_LOG": "trace"},
    deps = [
        ":entry_points",
        "//tests/support",
    ],
)

vapi_device_test(
    name = "edge_test",
    srcs = ["edge_test.cc"],
    devices = [
        "softhca",
        "mlx5-roce",
    ],
    deps = [
        ":entry_points",
        "//tests/support",
    ],
)
