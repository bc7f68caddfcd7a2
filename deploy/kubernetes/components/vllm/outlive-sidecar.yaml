# An answer that searches calls vLLM again afterwards, so vLLM must take new requests until the sidecar
# has gone. Its own --shutdown-timeout would refuse them.
- op: add
  path: /spec/template/spec/containers/0/lifecycle
  value:
    preStop:
      exec:
        command:
          - python3
          - -c
          - |
            import socket, time
            while socket.socket().connect_ex(("127.0.0.1", 9180)) == 0:
                time.sleep(1)
