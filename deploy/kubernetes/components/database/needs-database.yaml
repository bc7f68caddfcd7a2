# Without this key no pod starts. Each would otherwise keep edits, keys and quotas of its own, and lose them.
# It goes by position, since a patch by name would move the sidecar's container to the front.
- {op: test, path: /spec/template/spec/containers/-1/name, value: search-sidecar}
- op: add
  path: /spec/template/spec/containers/-1/env/-
  value:
    name: DATABASE_URL
    valueFrom:
      secretKeyRef: {name: search-sidecar, key: DATABASE_URL}
