load("//bazel:defs.bzl", "vapi_library", "vapi_test")

package(default_visibility = [
    "//packaging:__pkg__",
    "//tests:__subpackages__",
])

vapi_library(
    name = "mtl_common",
    srcs = [
        "mtl_log.cc",
        "mtl_strings.cc",
    ],
    deps = [
        "//base:raw_enum",
        "//vapi/include",
        "//vapi/names:name_table",
    ],
    alwayslink = True,
)

vapi_library(
    name = "mosal",
    srcs = ["mosal.cc"],
    deps = ["//vapi/include"],
    alwayslink = True,
)

vapi_library(
    name = "mpga",
    srcs = ["mpga.cc"],
    deps = ["//vapi/include"],
    alwayslink = True,
)

vapi_test(
    name = "support_test",
    srcs = ["support_test.cc"],
    deps = [
        ":mosal",
        ":mpga",
        ":mtl_common",
    ],
)
