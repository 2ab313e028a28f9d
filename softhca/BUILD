load("//bazel:defs.bzl", "vapi_library", "vapi_test")

vapi_library(
    name = "softhca",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "softhca.h",
            "test_rig.h",
        ],
    ),
    hdrs = ["softhca.h"],
    visibility = [
        "//bench:__pkg__",
        "//softhca:__subpackages__",
        "//verbs_backend/port:__pkg__",
    ],
    deps = ["//base"],
)

vapi_library(
    name = "test_rig",
    testonly = True,
    hdrs = ["test_rig.h"],
    deps = [
        ":softhca",
        "//tests/support:peer",
        "//tests/support:run",
    ],
)

vapi_test(
    name = "device_test",
    srcs = ["device_test.cc"],
    deps = [":test_rig"],
)

vapi_test(
    name = "shared_pages_test",
    srcs = ["shared_pages_test.cc"],
    # A sanitizer brings its own allocator, so no page would move.
    tags = ["no-sanitizer"],
    deps = [":test_rig"],
)
