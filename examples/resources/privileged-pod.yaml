apiVersion: v1
kind: Pod
metadata:
  name: root-shell
  namespace: default
spec:
  containers:
    - name: shell
      image: example.com/shell:1.0
      securityContext:
        privileged: true
