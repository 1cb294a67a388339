# A job for the Dask operator, which starts the cluster, runs bigclust and removes the cluster:
#   openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=bigclust -keyout tls.key -out tls.crt
#   kubectl create secret tls bigclust-tls --cert tls.crt --key tls.key
#   kubectl create secret generic bigclust-store --from-env-file aws.env   # AWS_ACCESS_KEY_ID=...
#   kubectl apply -f cluster_configs/kubernetes.yaml
#   kubectl port-forward deployment/bigclust-scheduler 8787                # localhost:8787/bigclust
# Set the image (it needs bigclust and s3fs), the two URLs and the size.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: bigclust
spec:
  job:
    spec:
      # The operator frees the cluster only when this pod has ended, and one that restarts never ends on bad
      # input. After a failure, delete the job and apply it again: the run goes on from its checkpoints.
      restartPolicy: Never
      volumes: &volumes
        - {name: tls, secret: {secretName: bigclust-tls}}
      containers:
        - name: job
          <<: &container
            image: registry.example.org/bigclust:latest
            envFrom: [{secretRef: {name: bigclust-store}}]
            volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
          args: [bigclust, run, "s3://defects/features.zarr", -o, "s3://defects/run", -k, "2:20",
                 --scheduler, "tls://bigclust-scheduler:8786",
                 --tls-ca-file, /tls/tls.crt, --tls-cert, /tls/tls.crt, --tls-key, /tls/tls.key]
  cluster:
    spec:
      scheduler:
        spec:
          volumes: *volumes
          containers:
            - name: scheduler
              <<: *container
              args: [dask, scheduler, --protocol, tls, --dashboard-address, "127.0.0.1:8787",
                     --tls-ca-file, /tls/tls.crt, --tls-cert, /tls/tls.crt, --tls-key, /tls/tls.key]
              ports: [{name: tcp-comm, containerPort: 8786, protocol: TCP}]
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: bigclust, dask.org/component: scheduler}
          ports: [{name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}]
      worker:
        replicas: 8
        spec:
          volumes: *volumes
          containers:
            - name: worker
              <<: *container
              resources: {limits: {cpu: "8", memory: 16Gi}}
              args: [dask, worker, "tls://bigclust-scheduler:8786", --name, $(DASK_WORKER_NAME),
                     --nthreads, "8", --memory-limit, 16GiB, --dashboard-address, "127.0.0.1:0",
                     --tls-ca-file, /tls/tls.crt, --tls-cert, /tls/tls.crt, --tls-key, /tls/tls.key]
