# The glob becomes a condition in the API server, so a Service in any other namespace causes no call.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: no-node-ports-in-production
spec:
  rules:
    - name: no-node-port
      match:
        any:
          - resources:
              kinds: [Service]
              namespaces: ["prod-*"]
      validate:
        failureAction: Enforce
        message: Production Services are reached through an Ingress, not a NodePort.
        pattern:
          spec:
            =(type): "!NodePort"
