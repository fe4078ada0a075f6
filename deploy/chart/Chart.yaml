apiVersion: v2
name: narrowgate
description: Kubernetes admission control that runs Kyverno policies and intercepts only what it must
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
