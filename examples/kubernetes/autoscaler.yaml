# Needs KEDA, and a Prometheus that scrapes the dashboard.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef:
    name: worker
  minReplicaCount: 1
  maxReplicaCount: 10
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus:9090
        # Running calls count, or a worker that keeps its queue empty would look idle.
        query: >-
          sum(max by (queue) (amaze_queue_depth{graph_id="demo"} + amaze_queue_running{graph_id="demo"}))
        threshold: "20"
        # In an outage the metrics are absent. By default KEDA would read that as no calls.
        ignoreNullValues: "false"
