# Appended, so that a pod's own container stays the first, which kubectl logs and exec choose.
- op: add
  path: /spec/template/spec/containers/-
  value:
    name: search-sidecar
    image: search-sidecar
    env:
      - {name: SIDECAR_CONFIG, value: /etc/search-sidecar/sidecar.yaml}
      # Services named sidecar and sidecar-admin would otherwise set these two to tcp://...
      - {name: SIDECAR_PORT, value: "8180"}
      - {name: SIDECAR_ADMIN_PORT, value: "9180"}
    envFrom:
      - secretRef: {name: search-sidecar}
    ports:
      - {name: sidecar, containerPort: 8180}
      - {name: sidecar-admin, containerPort: 9180}
    startupProbe:
      httpGet: {path: /healthz, port: sidecar-admin}
      periodSeconds: 2
      failureThreshold: 60
    livenessProbe:
      httpGet: {path: /healthz, port: sidecar-admin}
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: {path: /readyz, port: sidecar-admin}
      periodSeconds: 5
      timeoutSeconds: 5
    lifecycle:
      # New requests keep coming until every node has heard that the pod is going.
      preStop:
        exec: {command: [sleep, "5"]}
    # No CPU limit: one process cannot use much more than a core, and throttling makes streams stutter.
    resources:
      requests: {cpu: 250m, memory: 128Mi}
      # This allows for max_buffered_mb (400), the page workers (512) and the pages that wait for them (160). The rest
      # is for the process itself, its caches and its connections. If you raise max_buffered_mb, raise this too.
      limits: {memory: 1536Mi}
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      runAsGroup: 10001
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    volumeMounts:
      - {name: sidecar-data, mountPath: /data}
      - {name: sidecar-config, mountPath: /etc/search-sidecar, readOnly: true}
