load("//bazel:defs.bzl", "vapi_device_test")

vapi_device_test(
    name = "conformance",
    size = "medium",
    srcs = glob(["*_test.cc"]),
    deps = [
        "//tests/support",
        "//vapi:entry_points",
        "//verbs_backend/port",
    ],
)
