package(default_visibility = ["//visibility:public"])

exports_files(["tree/makefile"] + glob(["tree/src/*"]))

filegroup(
    name = "sources",
    srcs = ["tree/makefile"] + glob(["tree/src/*"]),
)
