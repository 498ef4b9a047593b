# A second line only: some clusters ignore it, or apply it late. The first is koloni's proxy in each pod.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: koloni-pods, namespace: koloni}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
        - ipBlock: {cidr: 169.254.20.10/32} # NodeLocal DNSCache
      ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
