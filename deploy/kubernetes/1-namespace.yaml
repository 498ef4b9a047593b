apiVersion: v1
kind: Namespace
metadata:
  name: koloni
  labels:
    # Pod Security's stricter levels refuse a pod without AppArmor's profile. 3-admission.yaml holds pods instead.
    pod-security.kubernetes.io/enforce: privileged
