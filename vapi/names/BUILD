load("//bazel:defs.bzl", "vapi_library", "vapi_test")

vapi_library(
    name = "name_table",
    hdrs = ["name_table.h"],
    visibility = ["//vapi:__subpackages__"],
)

vapi_library(
    name = "names",
    srcs = [
        "codes.cc",
        "enumerators.cc",
        "masks.cc",
    ],
    visibility = [
        "//packaging:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
        "//vapi:__subpackages__",
    ],
    deps = [
        ":name_table",
        "//base:raw_enum",
        "//vapi/include",
    ],
    alwayslink = True,
)

vapi_test(
    name = "names_test",
    srcs = ["names_test.cc"],
    deps = [":names"],
)
