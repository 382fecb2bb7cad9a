/* The native method of Host.java. */
#include <jni.h>

void Py_Initialize(void);
int PyRun_SimpleString(const char *code);

JNIEXPORT void JNICALL Java_Host_runPython(JNIEnv *env, jclass host, jstring code)
{
    (void)host;
    const char *text = (*env)->GetStringUTFChars(env, code, NULL);
    Py_Initialize();
    PyRun_SimpleString(text);
    (*env)->ReleaseStringUTFChars(env, code, text);
}
