load("//bazel:defs.bzl", "vapi_library")

package(default_visibility = ["//visibility:public"])

# Counts and waiting, for tests of any layer.
vapi_library(
    name = "run",
    testonly = True,
    hdrs = [
        "run.h",
        "wait.h",
    ],
)

vapi_library(
    name = "check",
    testonly = True,
    srcs = ["check.cc"],
    hdrs = ["check.h"],
    deps = [
        "//vapi/include",
        "//vapi/names",
        "@system//:gmock",
    ],
)

vapi_library(
    name = "peer",
    testonly = True,
    srcs = ["peer.cc"],
    hdrs = ["peer.h"],
    deps = [
        ":check",
        ":run",
        "//base",
    ],
)

# Everything, for tests through the public VAPI interface.
vapi_library(
    name = "support",
    testonly = True,
    srcs = [
        "events.cc",
        "hca.cc",
        "objects.cc",
    ],
    hdrs = [
        "events.h",
        "hca.h",
        "objects.h",
    ],
    deps = [
        ":check",
        ":peer",
        ":run",
    ],
)
