// Explains one image file: explain HOST:PORT MODEL FILE

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

#include "masklight/v1/masklight.grpc.pb.h"

// gRPC waits for as long as an overloaded server asks before it tries again.
constexpr char kServiceConfig[] = R"({
  "loadBalancingConfig": [{"round_robin": {}}],
  "methodConfig": [{
    "name": [{"service": "masklight.v1.MasklightService"}],
    "retryPolicy": {
      "maxAttempts": 5, "initialBackoff": "0.1s", "maxBackoff": "5s", "backoffMultiplier": 2,
      "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"]
    }
  }]
})";

int main(int argc, char** argv) {
  std::ifstream file(argc == 4 ? argv[3] : "", std::ios::binary);
  if (!file) {
    std::cerr << "usage: explain HOST:PORT MODEL FILE\n";
    return 2;
  }

  grpc::ChannelArguments arguments;
  arguments.SetServiceConfigJSON(kServiceConfig);
  arguments.SetMaxReceiveMessageSize(-1);                           // maps pass the default of 4 MiB
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, 256 << 20);  // or a large request is never retried
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // With TLS, use grpc::SslCredentials, and add the metadata "authorization: Bearer TOKEN" to the context.
  auto stub = masklight::v1::MasklightService::NewStub(
      grpc::CreateCustomChannel(argv[1], grpc::InsecureChannelCredentials(), arguments));

  masklight::v1::ExplainRequest request;
  request.set_model(argv[2]);
  request.mutable_image()->set_file(std::string(std::istreambuf_iterator<char>(file), {}));

  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(60));
  masklight::v1::ExplainResponse response;
  if (grpc::Status status = stub->Explain(&context, request, &response); !status.ok()) {
    std::cerr << status.error_message() << "\n";
    return 1;
  }

  const auto& explanation = response.explanations(0);
  const std::string& bytes = explanation.saliency().data();  // little-endian float32, row by row
  std::vector<float> saliency(bytes.size() / sizeof(float));
  std::memcpy(saliency.data(), bytes.data(), bytes.size());
  auto peak = std::max_element(saliency.begin(), saliency.end()) - saliency.begin();
  auto width = explanation.saliency().shape(1);
  std::cout << explanation.label() << ": " << explanation.score() << "; the peak is at row " << peak / width
            << ", column " << peak % width << "\n";
}
