load("//bazel:defs.bzl", "vapi_binary", "vapi_command_test", "vapi_device_test", "vapi_library")

package(default_visibility = ["//:__subpackages__"])

vapi_library(
    name = "command_line",
    srcs = ["command_line.cc"],
    hdrs = ["command_line.h"],
    deps = [
        "//bazel:version",
        "@system//:absl_str_format",
        "@system//:absl_strings",
    ],
)

vapi_library(
    name = "vapi_call",
    hdrs = ["vapi_call.h"],
    deps = [
        ":command_line",
        "//packaging:vapi",
    ],
)

vapi_library(
    name = "pingpong",
    srcs = [
        "handshake.cc",
        "pingpong.cc",
    ],
    hdrs = [
        "handshake.h",
        "pingpong.h",
    ],
    deps = [
        ":command_line",
        "//base",
    ],
)

vapi_library(
    name = "managed_side",
    srcs = ["managed_side.cc"],
    hdrs = ["managed_side.h"],
    deps = [
        ":pingpong",
        "//verbs_backend",
    ],
)

vapi_binary(
    name = "cc-pingpong",
    srcs = ["cc_pingpong.cc"],
    deps = [":managed_side"],
)

vapi_binary(
    name = "vapi-pingpong",
    srcs = ["vapi_pingpong.cc"],
    deps = [
        ":pingpong",
        ":vapi_call",
    ],
)

vapi_binary(
    name = "vapi-run",
    srcs = ["vapi_run.cc"],
    deps = [
        ":command_line",
        "//verbs_backend/port",
    ],
)

vapi_binary(
    name = "vstat",
    srcs = ["vstat.cc"],
    deps = [
        ":vapi_call",
        "//verbs_backend/port",
    ],
)

vapi_device_test(
    name = "managed_side_test",
    srcs = ["managed_side_test.cc"],
    devices = [
        "softhca",
        "mlx5-roce",
        "rxe",
    ],
    deps = [
        ":managed_side",
        "//tests/support:run",
    ],
)

exports_files(["pair.sh"])

SOFTHCA = ["softhca"]

EVERY_LINK = SOFTHCA + [
    "mlx5-roce",
    "rxe",
]

[vapi_command_test(
    name = scenario + "_test",
    size = "medium",
    args = [scenario],
    command = "tools_test.sh",
    data = [
        "pair.sh",
        "//packaging:prefix",
    ],
    devices = devices,
    # A sanitized library cannot be preloaded into a stock program.
    tags = ["no-sanitizer"],
) for scenario, devices in {
    "command_lines": SOFTHCA,
    "lost_peers": SOFTHCA,
    "mixed_pairs": EVERY_LINK,
    "our_pairs": EVERY_LINK,
    "perftest": SOFTHCA,
    "running": EVERY_LINK,
    "status": EVERY_LINK,
    "stock_pingpongs": SOFTHCA,
    "two_subnets": ["rxe"],
}.items()]
