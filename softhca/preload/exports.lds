/* No version: an unversioned definition satisfies an import of any version. */
{
  global:
    ibv_*;
    _ibv_*;
  local:
    *;
};
