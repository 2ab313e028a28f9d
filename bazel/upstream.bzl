"""Other projects' sources, taken unpatched from the distribution's archive."""

def _download(ctx):
    # apt knows the mirror and any proxy. The source tarball lies beside the binary package.
    found = ctx.execute(["apt-get", "download", "--print-uris", ctx.attr.binary_package])
    if found.return_code or not found.stdout:
        fail("apt does not know {}. Run `apt-get update`, or set {} to a copy of {} or its tree.".format(
            ctx.attr.binary_package,
            ctx.attr.override,
            ctx.attr.tarball,
        ))
    uri = found.stdout.split("'")[1].rpartition("/")[0] + "/" + ctx.attr.tarball
    fetched = ctx.execute(
        ["/usr/lib/apt/apt-helper", "download-file", uri, ctx.attr.tarball, "SHA256:" + ctx.attr.sha256],
    )
    if fetched.return_code:
        fail("{}Without the archive, set {} to a copy of it.".format(fetched.stderr, ctx.attr.override))
    return ctx.path(ctx.attr.tarball)

def _debian_source_impl(ctx):
    given = ctx.os.environ.get(ctx.attr.override)
    source = ctx.path(given) if given else _download(ctx)
    if ctx.execute(["test", "-d", source]).return_code == 0:
        ctx.symlink(source, "tree")
    else:
        ctx.execute(["mkdir", "tree"])
        unpacked = ctx.execute(["tar", "-xf", source, "-C", "tree", "--strip-components=1", "--no-same-owner"])
        if unpacked.return_code:
            fail("{} must name a tarball or a directory: {}".format(ctx.attr.override, unpacked.stderr))
    if not ctx.path("tree/" + ctx.attr.landmark).exists:
        fail("{} names {}, which has no {}".format(ctx.attr.override, source, ctx.attr.landmark))
    ctx.symlink(ctx.attr.build_file, "BUILD")

_debian_source = repository_rule(
    _debian_source_impl,
    environ = ["NETPIPE_SRC", "OPENSM_SRC"],
    attrs = {
        "binary_package": attr.string(doc = "Any package that is built from the source."),
        "build_file": attr.label(doc = "Describes the sources, which lie in tree/."),
        "landmark": attr.string(doc = "A file by which to know the right tree."),
        "override": attr.string(doc = "The variable that names a tree or tarball to use instead."),
        "sha256": attr.string(),
        "tarball": attr.string(),
    },
)

def upstream_sources():
    """Defines @netpipe and @opensm, the two old programs that are built unchanged."""
    _debian_source(
        name = "netpipe",
        binary_package = "netpipe-tcp",
        build_file = Label("//netpipe_module:netpipe.BUILD"),
        landmark = "src/ib.c",
        override = "NETPIPE_SRC",
        sha256 = "13dac884ff52951636f651c421f5ff4a853218a95aa28a4a852402ee385a2ab8",
        tarball = "netpipe_3.7.2.orig.tar.gz",
    )
    _debian_source(
        name = "opensm",
        binary_package = "opensm",
        build_file = Label("//osm_test:opensm.BUILD"),
        landmark = "osmtest/osmt_mtl_regular_qp.c",
        override = "OPENSM_SRC",
        sha256 = "50773bfe7b66d3c70f4e572381904029023d3291f09ec4a9108219abd7430d3c",
        tarball = "opensm_3.3.23.orig.tar.gz",
    )
