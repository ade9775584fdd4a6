# Generated from the chart by `make manifests`. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: slicekeeper
  namespace: slicekeeper-system
  labels:
    app.kubernetes.io/name: slicekeeper
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: slicekeeper
---
apiVersion: v1
kind: Service
metadata:
  name: slicekeeper
  namespace: slicekeeper-system
  labels:
    app.kubernetes.io/name: slicekeeper
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: slicekeeper
  ports:
  - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slicekeeper
  namespace: slicekeeper-system
  labels:
    app.kubernetes.io/name: slicekeeper
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: slicekeeper
  template:
    metadata:
      labels:
        app.kubernetes.io/name: slicekeeper
    spec:
      serviceAccountName: slicekeeper
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: slicekeeper
        image: "localhost/slicekeeper:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - run
        - --project=$(PROJECT)
        - --installation=$(INSTALLATION)
        - --leader-elect
        - --metrics-addr=0.0.0.0:8080
        # Variables, so that a kustomize patch can set them by name.
        env:
        - {name: PROJECT, value: "REPLACE_ME"}
        - {name: INSTALLATION, value: "REPLACE_ME"}
        ports:
        - {name: metrics, containerPort: 8080, protocol: TCP}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          timeoutSeconds: 5
          periodSeconds: 5
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: slicekeeper
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: slicekeeper
