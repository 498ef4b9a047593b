# Copies koloni's seccomp profile to each node, from the ConfigMap that docs/clusters.md has you make.
# It is in a namespace where callers have no rights. Leave it out if your nodes' image has the file.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: koloni-seccomp, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: koloni-seccomp}
  template:
    metadata:
      labels: {app.kubernetes.io/name: koloni-seccomp}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      tolerations: [{operator: Exists}]
      containers:
        - name: copy
          image: busybox:1.37
          command: [sh, -ec, "cp /from/koloni-seccomp.json /to/.koloni.json; mv /to/.koloni.json /to/koloni.json; exec sleep 2147483647"]
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 32Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: from, mountPath: /from}
            - {name: to, mountPath: /to}
      volumes:
        - {name: from, configMap: {name: koloni-seccomp}}
        - {name: to, hostPath: {path: /var/lib/kubelet/seccomp, type: DirectoryOrCreate}}
