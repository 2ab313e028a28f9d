load("@rules_cc//cc:defs.bzl", "cc_library")

# OpenSM's warnings are not ours to fix.
cc_library(
    name = "regular_qp",
    srcs = ["tree/osmtest/osmt_mtl_regular_qp.c"] + glob(["tree/include/complib/*.h"]),
    hdrs = ["tree/osmtest/include/osmt_mtl_regular_qp.h"],
    copts = ["-w"],
    includes = [
        "tree/include",
        "tree/osmtest/include",
    ],
    linkstatic = True,
    local_defines = ["OSM_VENDOR_INTF_MTL"],
    visibility = ["//visibility:public"],
    deps = ["@vapi_compat//vapi/include"],
)
