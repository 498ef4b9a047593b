# All that `koloni ci --on kubernetes` needs. The pods themselves have no rights, and no token.
apiVersion: v1
kind: ServiceAccount
metadata: {name: caller, namespace: koloni}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: caller, namespace: koloni}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
  # A WebSocket starts with a GET. Newer clusters ask for create as well.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: caller, namespace: koloni}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: caller}
subjects:
  - {kind: ServiceAccount, name: caller, namespace: koloni}
