# The only mutating rule, so the mutating webhook sees nothing but new Ingresses.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: default-ingress-class
spec:
  rules:
    - name: internal-unless-set
      match:
        any:
          - resources:
              kinds: [Ingress]
              operations: [CREATE]
      mutate:
        patchStrategicMerge:
          spec:
            +(ingressClassName): internal
