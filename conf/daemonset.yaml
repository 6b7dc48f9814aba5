# One stackprobe on each node. Set the image and the Pyroscope URL, then: kubectl apply -f conf/daemonset.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: stackprobe
  labels:
    # The host's PID namespace and CAP_SYS_ADMIN are outside the baseline policy.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stackprobe
  namespace: stackprobe
data:
  stackprobe.conf: |
    pyroscope = { url = "http://pyroscope.pyroscope.svc:4040"; };
    retention = { days = 2; max_mb = 1024; };
    # The Pod shares the node's network. Use ":9464" to let Prometheus scrape it.
    metrics = { listen = "127.0.0.1:9464"; };
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stackprobe
  namespace: stackprobe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stackprobe
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stackprobe
    spec:
      # stackprobe sees only its own PID namespace and those nested in it.
      hostPID: true
      # Gives it the node's host name, which becomes the `node` label.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: stackprobe
          image: registry.example.com/stackprobe:0.2.0
          args: [run, --config, /etc/stackprobe/stackprobe.conf]
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # SYS_RESOURCE raises the limit of locked memory, to which kernels before 5.11 charge BPF maps.
              add: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, SETUID, SETGID, KILL, SYS_RESOURCE]
            # The usual type for containers may neither load BPF nor read other containers' files.
            seLinuxOptions: { type: spc_t }
            # The runtime's default profile forbids reading processes that are under another one. Before Kubernetes 1.30,
            # give the Pod the annotation container.apparmor.security.beta.kubernetes.io/stackprobe: unconfined instead.
            appArmorProfile: { type: Unconfined }
            seccompProfile: { type: Unconfined }
          resources:
            requests: { cpu: 20m, memory: 192Mi }
            limits: { memory: 1Gi }
          # Starting is slow on a starved node, and a restart would only begin it again.
          startupProbe:
            httpGet: { host: 127.0.0.1, port: 9464, path: /healthz }
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 30
          livenessProbe:
            httpGet: { host: 127.0.0.1, port: 9464, path: /healthz }
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - { name: settings, mountPath: /etc/stackprobe, readOnly: true }
            - { name: data, mountPath: /var/log/stackprobe }
            - { name: cache, mountPath: /var/cache/stackprobe }
            # Only the names of the kubelet's log files are read. They hold each container's Pod and namespace.
            - { name: container-logs, mountPath: /var/log/containers, readOnly: true }
            - { name: pod-logs, mountPath: /var/log/pods, readOnly: true }
      volumes:
        - name: settings
          configMap: { name: stackprobe }
        # On the node, so that the store and the upload spool outlive the Pod.
        - name: data
          hostPath: { path: /var/log/stackprobe, type: DirectoryOrCreate }
        - name: cache
          hostPath: { path: /var/cache/stackprobe, type: DirectoryOrCreate }
        - name: container-logs
          hostPath: { path: /var/log/containers, type: Directory }
        - name: pod-logs
          hostPath: { path: /var/log/pods, type: Directory }
