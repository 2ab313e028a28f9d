exports_files(["example.c"])

filegroup(
    name = "docs",
    srcs = glob(
        ["*"],
        exclude = ["BUILD"],
    ),
    visibility = ["//packaging:__pkg__"],
)
