# An agent on every node, pushing to ClickHouse. The image is that of `make image`, pushed to your registry. It
# trusts the public authorities; for a private one, add it to the secret and set HEARTH_CLICKHOUSE_CA_FILE.
# Set the image and the URL, and make the secret first:
#     kubectl create secret generic hearth --from-file=token --from-file=clickhouse-password
# Outside the namespace `default`, also set the namespace in the ClusterRoleBinding.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hearth
---
# For --kubernetes. An agent asks only for its own node's pods, but RBAC has no way to say so.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hearth
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hearth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hearth
subjects:
  - kind: ServiceAccount
    name: hearth
    namespace: default
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hearth
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: hearth
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hearth
    spec:
      hostPID: true
      serviceAccountName: hearth
      automountServiceAccountToken: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: hearth
          image: registry.example.com/hearth:0.1.0
          args:
            - agent
            - --store=/var/lib/hearth
            - --interval=60s
            - --retention=7d
            - --label=host=$(NODE_NAME)
            - --kubernetes=$(NODE_NAME)
            - --pod-label=app.kubernetes.io/version
            - --push=clickhouse=https://clickhouse.example.com:8443
            - --listen=0.0.0.0:7070
            - --token-file=/etc/hearth/token
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: HEARTH_CLICKHOUSE_USER
              value: hearth
            - name: HEARTH_CLICKHOUSE_PASSWORD_FILE
              value: /etc/hearth/clickhouse-password
          ports:
            - name: http
              containerPort: 7070
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 30
            timeoutSeconds: 10
          # Converting a large store of an earlier release takes a while.
          startupProbe:
            httpGet:
              path: /healthz?liveness
              port: http
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 180
          # Fails only where a restart may help, so not on a full disk.
          livenessProbe:
            httpGet:
              path: /healthz?liveness
              port: http
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 1Gi
          # CAP_BPF and CAP_PERFMON are not enough where kernel.perf_event_paranoid is 3 or more, as on
          # Debian and Ubuntu.
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: store
              mountPath: /var/lib/hearth
            - name: secrets
              mountPath: /etc/hearth
              readOnly: true
      volumes:
        # On the node, so that unsent windows outlive the pod.
        - name: store
          hostPath:
            path: /var/lib/hearth
            type: DirectoryOrCreate
        - name: secrets
          secret:
            secretName: hearth
            defaultMode: 256 # 0400
