# Without this, the right to create a Job is the right to be root on a node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: koloni-pods}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
    - expression: >-
        !object.spec.?hostUsers.orValue(true) && !object.spec.?hostNetwork.orValue(false) &&
        !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false)
      message: a pod here needs namespaces of its own, also for its users
    - expression: >-
        !has(object.spec.nodeName) && !object.spec.?priorityClassName.orValue('').startsWith('system-') &&
        object.spec.?tolerations.orValue([]).all(t, has(t.key) && !t.key.startsWith('node-role.kubernetes.io/'))
      message: a pod here goes through the scheduler, stays off the control plane, and has no priority of the system's
    # The kubelet makes the requests of probes and hooks from the node, to any host that they name.
    - expression: >-
        !has(object.spec.resourceClaims) && variables.containers.all(c,
          !has(c.lifecycle) && !has(c.livenessProbe) && !has(c.readinessProbe) && !has(c.startupProbe) &&
          (!has(c.resources) || !has(c.resources.limits) || c.resources.limits.all(r, r in ['cpu', 'memory', 'ephemeral-storage'])))
      message: a pod here has no probe, hook or device
    - expression: "!object.spec.?automountServiceAccountToken.orValue(true) && object.spec.?volumes.orValue([]).all(v, has(v.emptyDir))"
      message: a pod here has no token, and no volume but an emptyDir
    - expression: >-
        variables.containers.all(c, !has(c.envFrom) && c.?env.orValue([]).all(e, !has(e.valueFrom)) &&
          c.?ports.orValue([]).all(p, !has(p.hostPort)))
      message: a pod here reads no Secret, and opens no port of the node's
    - expression: >-
        object.spec.securityContext.runAsNonRoot && !has(object.spec.securityContext.seLinuxOptions) &&
        variables.containers.all(c, [c.securityContext].all(s,
          s.?runAsNonRoot.orValue(true) && !s.?privileged.orValue(false) && !s.allowPrivilegeEscalation && !has(s.seLinuxOptions) &&
          'ALL' in s.capabilities.drop && !has(s.capabilities.add) && s.seccompProfile.localhostProfile == 'koloni.json'))
      message: a pod here is not root, has no capability, and has koloni's seccomp profile
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: koloni-pods}
spec:
  policyName: koloni-pods
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: koloni}
