# On Debian it needs g++, pkg-config, libgrpc++-dev, libprotobuf-dev and protobuf-compiler-grpc.
build/explain: explain.cc ../../proto/masklight/v1/masklight.proto
	mkdir -p build
	protoc -I../../proto --cpp_out=build --grpc_out=build --plugin=protoc-gen-grpc=$$(command -v grpc_cpp_plugin) \
		masklight/v1/masklight.proto
	$(CXX) -std=c++17 -Ibuild -o $@ explain.cc build/masklight/v1/*.cc $$(pkg-config --cflags --libs grpc++ protobuf)
