# Process 1 of a one-node cluster. It starts in the cluster's folder, in mount, PID, network, UTS, IPC and cgroup
# namespaces of its own. Its arguments are the folder of the CNI plugins, and the images to load.
set -eu
dir=$PWD cni=$1
shift

# Each program keeps its usual paths, which here lead into the cluster's folder.
mount --make-rprivate /
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
	test -n "$controllers" || continue
	mkdir "/sys/fs/cgroup/${controllers#name=}"
	mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/${controllers#name=}"
done </proc/self/cgroup
mkdir lib log net.d
mount -t tmpfs -o mode=755 tmpfs /run
mount --bind lib /var/lib
mount --bind log /var/log
mount --make-rshared /

mount --bind /dev/null /etc/resolv.conf
hostname node
ip link set lo up
ip link add node type bridge
ip address add 10.99.0.1/32 dev node
ip link set node up

cat >net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.99.1.0/24", "routes": [{"dst": "10.99.0.0/16"}]}}]}
END
cat >containerd.toml <<END
version = 3
imports = []
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "localhost/pause:1"
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
enable_cdi = false
cni = {bin_dirs = ["$cni"], conf_dir = "$dir/net.d"}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
failSwapOn: false
resolvConf: ""
clusterDNS: [10.99.0.1]
volumePluginDir: /var/lib/kubelet/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
nodeStatusUpdateFrequency: 1s
END
cat >audit.yaml <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Request, userGroups: ["system:serviceaccounts"]}]
END

containerd --config containerd.toml >log/containerd 2>&1 &
etcd --data-dir lib/etcd >log/etcd 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 10.99.0.1 --service-cluster-ip-range 10.99.2.0/24 \
	--tls-cert-file server.pem --tls-private-key-file server.key --token-auth-file tokens.csv --authorization-mode RBAC \
	--service-account-issuer https://127.0.0.1:6443 --service-account-key-file server.key --service-account-signing-key-file server.key \
	--kubelet-preferred-address-types InternalIP --audit-policy-file audit.yaml --audit-log-path log/audit >log/apiserver 2>&1 &
until test -S /run/containerd/containerd.sock; do sleep 0.05; done
for image; do ctr --namespace k8s.io images import "$image"; done
until test -e serving; do sleep 0.05; done

kube-controller-manager --kubeconfig inside.yaml --leader-elect=false --secure-port 0 --root-ca-file server.pem \
	--flex-volume-plugin-dir /var/lib/kubelet/volume-plugins \
	--controllers job,daemonset,garbagecollector,podgc,ttl-after-finished,serviceaccount,resourcequota,root-ca-cert-publisher,nodelifecycle >log/controllers 2>&1 &
kube-scheduler --kubeconfig inside.yaml --leader-elect=false --secure-port 0 >log/scheduler 2>&1 &
# The kubelet wants these settings of the whole machine's, so it is shown files that have them. Only it is:
# a pod cannot mount a /proc where part of the node's is covered.
unshare --mount --propagation unchanged sh -euc '
	mount --make-rprivate /proc
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=$(mktemp -p /run)
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	done
	exec kubelet --config kubelet.yaml --kubeconfig inside.yaml --node-ip 10.99.0.1' >log/kubelet 2>&1 &
wait
