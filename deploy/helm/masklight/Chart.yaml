apiVersion: v2
name: masklight
description: Saliency maps, their scores and audits for ONNX image classifiers
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"  # for preStop.sleep
