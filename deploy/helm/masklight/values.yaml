image:
  repository: masklight  # where you pushed the image of deploy/Dockerfile
  tag: ""  # by default VERSION-DEVICE, such as 0.2.0-cpu
  pullSecrets: []

device: cpu  # or cuda, which also asks for one GPU
replicas: 2  # unless autoscaling is on
# Workers follow the CPU limit; without one, there is a worker for each of the node's cores.
# The server refuses calls that would take it past the memory limit.
resources:
  requests: {cpu: "2", memory: 2Gi}
  limits: {cpu: "2", memory: 4Gi}
# In their place on a GPU, unless you have changed them. Both workers spin on a core while they wait for the card, and
# NVIDIA's libraries take memory of their own.
gpuResources:
  requests: {cpu: "4", memory: 4Gi}
  limits: {cpu: "4", memory: 8Gi}
nodeSelector: {}
tolerations: []

# What holds the .onnx files, their contracts, and the contracts of remote models.
models:
  claimName: masklight-models
  volume: {}  # or any other volume source, such as {nfs: {server: files, path: /models}}
  # The tokens, authorities and client certificates of remote models. Each key of this secret becomes a file that a
  # contract can name, as in token_file = "../endpoints/KEY".
  endpointSecretName: ""

tls:
  secretName: masklight-tls  # with tls.crt and tls.key
  mutual: false  # demand client certificates that its ca.crt signed
tokenSecretName: masklight-tokens  # with the key "tokens"; may be empty with mutual TLS
insecure: false  # neither TLS nor tokens, for a service mesh that does both

port: 50051
metricsPort: 9464
graceSeconds: 60  # for running calls, when a pod stops
env: {}  # any other option of serve, such as MASKLIGHT_MAX_CALLS: 64
mountRoot: /var/lib/masklight

networkPolicy:
  enabled: true  # it also forbids all outgoing traffic, except to `endpoints`
  clients: [{podSelector: {}}]
  scrapers:
    - podSelector: {}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  # Egress rules for remote models, such as [{to: [{podSelector: {matchLabels: {app: triton}}}], ports: [{port: 8001}]}]
  endpoints: []
  dns:  # the name servers, which the pods may reach only if there are endpoints
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      podSelector: {matchLabels: {k8s-app: kube-dns}}

autoscaling:
  enabled: false  # needs a custom metrics adapter that offers masklight_queued_work_seconds
  minReplicas: 2
  maxReplicas: 10
  queuedWorkSeconds: "1"

serviceMonitor:
  enabled: false
  labels: {}
  # Unless the server is insecure, the scraper needs credentials too.
  secretName: masklight-scraper  # with a "token" from the server's list and, for mutual TLS, tls.crt and tls.key
  caKey: ca.crt  # in the server's TLS secret: what vouches for its certificate; tls.crt if that is self-signed
  serverName: ""  # a name in that certificate; by default the Service's

# An audit as an Indexed Job. Its pods load the model themselves, and need no server.
audit:
  enabled: false
  name: audit  # a Job can't be changed, so give each run its own
  shards: 4
  model: model.onnx  # in the models volume; or a remote model's .toml
  images: images  # this and the next two are paths in the data volume
  regions: ""
  out: audit
  arguments: []
  merge: false  # set it once the shards are done
  failOnClutter: false
  mergeArguments: []  # such as --gate, --junit and --group-by
  claimName: masklight-data  # writable by all the pods at once
