apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: examples
policies:
  - policies/no-privileged-containers.yaml
resources:
  - resources/privileged-pod.yaml
  - resources/compliant-deployment.yaml
results:
  - policy: no-privileged-containers
    rule: unprivileged
    kind: Pod
    resources: [root-shell]
    result: fail
  - policy: no-privileged-containers
    rule: autogen-unprivileged
    kind: Deployment
    resources: [web]
    result: pass
