// The C half of Native.java, and a launcher that is not called java.
#include <dlfcn.h>
#include <fcntl.h>
#include <jni.h>
#include <unistd.h>

JNIEXPORT void Java_demo_Native_callBack(JNIEnv *env, jclass class)
{
	static jmethodID method;
	if (!method)
		method = (*env)->GetStaticMethodID(env, class, "calledFromC", "()V");
	(*env)->CallStaticVoidMethod(env, class, method);
	(*env)->ExceptionCheck(env);
	asm volatile("");
}

JNIEXPORT void Java_demo_Native_readZeros(JNIEnv *env, jclass class)
{
	static char buffer[1 << 20];
	static int fd;
	if (!fd)
		fd = open("/dev/zero", O_RDONLY);
	if (read(fd, buffer, sizeof(buffer)) < 0)
		_exit(1);
}

// Arguments: libjvm.so, the class path option, and this file as a library.
int main(int argc, char **argv)
{
	JavaVMOption option = { argv[2] };
	JavaVMInitArgs options = { JNI_VERSION_1_8, 1, &option };
	JavaVM *vm;
	JNIEnv *env;
	jint (*create)(JavaVM **, JNIEnv **, void *) = dlsym(dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL), "JNI_CreateJavaVM");
	if (!create || create(&vm, &env, &options))
		return 1;
	jclass class = (*env)->FindClass(env, "demo/Native");
	jclass string = (*env)->FindClass(env, "java/lang/String");
	jobject arguments = (*env)->NewObjectArray(env, 1, string, (*env)->NewStringUTF(env, argv[3]));
	jmethodID method = (*env)->GetStaticMethodID(env, class, "main", "([Ljava/lang/String;)V");
	(*env)->CallStaticVoidMethod(env, class, method, arguments);
	return 1;
}
