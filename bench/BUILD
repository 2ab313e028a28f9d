load("//bazel:defs.bzl", "vapi_binary")

# They set up with the tests' fixtures, and their own loops are optimised.
[vapi_binary(
    name = name,
    testonly = True,
    srcs = srcs + ["pinned.h"],
    copts = ["-O2"],
    deps = deps,
) for name, srcs, deps in [
    (
        "calls",
        ["calls.cc"],
        [
            "//packaging:vapi",
            "//tests/support",
        ],
    ),
    (
        "floor",
        ["floor.cc"],
        ["//tests/support:peer"],
    ),
    (
        "operations",
        [
            "control.cc",
            "main.cc",
            "traffic.cc",
        ],
        [
            "//packaging:vapi",
            "//tests/support",
            "@system//:benchmark",
        ],
    ),
]]
